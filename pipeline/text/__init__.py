"""From texts to embeddings and topics."""
