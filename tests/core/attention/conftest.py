from tests.kernels.interpreter import kept_types  # noqa: F401 (a fixture)
