"""The process in which user code runs. The engine starts it; `main` has the protocol."""
