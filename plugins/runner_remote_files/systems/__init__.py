"""The places that hold files, each behind the same few methods."""

import contextlib
from collections.abc import Collection

from runner.sdk import ParameterError, Parameters, check_installed, schema
from runner.sdk.helpers import ssh
from runner_remote_files.location import Location
from runner_remote_files.systems.base import FileSystem
from runner_remote_files.systems.local import LocalFiles

_S3_KEYS = {
    "access_key_id": schema.text("For S3. Default: the AWS_* variables, or the machine's role."),
    "secret_access_key": schema.secret(),
    "session_token": schema.secret(),
    "region": schema.text("Default: $AWS_REGION, or us-east-1."),
    "endpoint": schema.text("The URL of an S3 service other than Amazon's."),
    "ca": schema.text("A file of authorities to trust for `endpoint`."),
}
KEYS = ssh.KEYS | _S3_KEYS
"""The parameters that say how to reach a server."""

_LIBRARIES = {"sftp": ("asyncssh", "ssh"), "s3": ("obstore", "s3")}


def check_scheme(scheme: str) -> None:
    """Raise `ValueError` for a scheme that is unknown, or whose library is not installed."""
    if scheme not in _LIBRARIES:
        raise ValueError(f"{scheme}:// is not supported: use sftp:// or s3://")
    check_installed(*_LIBRARIES[scheme])


def check_keys(parameters: Parameters, schemes: Collection[str]) -> None:
    """Raise `ParameterError` for a key that none of these kinds of server would use."""
    for scheme, keys in (("sftp", ssh.KEYS), ("s3", _S3_KEYS)):
        if scheme not in schemes and (unused := keys.keys() & parameters.keys()):
            raise ParameterError(f"it is only for {scheme}:// URLs", min(unused))


def connect(
    location: Location, parameters: Parameters
) -> contextlib.AbstractAsyncContextManager[FileSystem]:
    if not location.server.scheme:
        return contextlib.nullcontext(LocalFiles())
    check_scheme(location.server.scheme)
    if location.server.scheme == "s3":
        from runner_remote_files.systems import s3

        return s3.connect(location, parameters)
    from runner_remote_files.systems import sftp

    return sftp.connect(location, parameters)
