"""Calls to outside systems, which go through Foundry's own network and credentials."""

raise ImportError(
    "`transforms.external` is not supported; use `[sources]`, or a native step with `ctx.secrets`"
)
