"""The same breaker in your own code, with no daemon."""

from runner.circuits import CircuitOpenError, Circuits

circuits = Circuits()
payments = circuits.register(
    "payments",
    max_failure_count=2,
    exceptions=[ConnectionError],
    notifiers=[lambda name, state: print(f"{name} is {state}")],
)


@payments
def charge() -> None:
    raise ConnectionError("no answer")


for _ in range(4):
    try:
        charge()
    except ConnectionError as error:
        print(f"failed: {error}")
    except CircuitOpenError as error:
        print(f"not tried: {error}")
