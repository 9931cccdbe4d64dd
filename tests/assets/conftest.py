from operating import trained  # noqa: F401 (a fixture)
