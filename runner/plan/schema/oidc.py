"""The JSON Schema of `general.api.oidc`."""

from runner.sdk import schema as s

_ROLE = s.record(
    {
        "access": s.choice(("read", "operate", "full"), "Default: read."),
        "chains": s.texts("Patterns that limit all it sees and does. Default: all."),
        "groups": s.texts("The groups that it gives, which an approval's `approvers` can name."),
    },
    additionalProperties=False,
)

OIDC = s.record(
    {
        "issuer": s.text("The provider's address, as its ID tokens give it.", minLength=1),
        "client_id": s.text(minLength=1),
        "client_secret": s.secret("Leave it out for a public client."),
        "title": s.text("The provider's name on the sign-in button.", minLength=1),
        "scopes": s.array(s.text(), "Asked for beside openid. Default: email and profile."),
        "user_claim": s.text("The claim that names a person. Default: email.", minLength=1),
        "claim": s.text("The claim whose values `roles` lists. Default: groups.", minLength=1),
        "roles": s.mapping(_ROLE, "The rights for each value of `claim`.", minProperties=1),
    },
    "Sign-in by OpenID Connect. Whoever has none of the `roles` is refused.",
    required=["issuer", "client_id", "roles"],
    additionalProperties=False,
)
