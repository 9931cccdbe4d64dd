"""The PyTorch side: batches of frontiers, CasSIM's layers, its losses, and the loops that train them."""
