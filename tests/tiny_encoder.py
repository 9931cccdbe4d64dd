"""A real XLM-RoBERTa, tiny and with random weights, for tests that need an encoder but no download."""

from pathlib import Path

WIDTH = 32
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
# Latin, Greek, Cyrillic, Arabic, Devanagari, Thai, kana and Chinese characters
ALPHABETS = [(0x21, 0x7F), (0xC0, 0x180), (0x370, 0x500), (0x600, 0x700), (0x900, 0x980), (0xE00, 0xE80)]
ALPHABETS += [(0x3040, 0x3100), (0x4E00, 0xA000)]


def build_tiny_encoder(folder, seed=0) -> Path:
    """Save an encoder that reads a character at a time: texts that share letters get similar vectors."""
    import torch
    from transformers import XLMRobertaConfig, XLMRobertaModel, XLMRobertaTokenizer

    pieces = ["▁", *(chr(code) for start, stop in ALPHABETS for code in range(start, stop))]
    tokenizer = XLMRobertaTokenizer(vocab=[(piece, 0.0) for piece in SPECIAL] + [(piece, -1.0) for piece in pieces])
    config = XLMRobertaConfig(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=2 * WIDTH,
        max_position_embeddings=130,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        XLMRobertaModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)
