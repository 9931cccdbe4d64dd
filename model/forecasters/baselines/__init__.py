"""The models that CasSIM is compared with, each written from its description. docs/baselines.md lists them."""
