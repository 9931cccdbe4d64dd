"""The models that `--model` accepts, and where each lives. Reading this imports none of them."""

FORECASTERS = {
    "cassim": "published.Published",
    "naive": "naive.Naive",
}

# What `--without` can leave out. The first three are the paper's ablations -h/r, -up and -x.
PARTS = ("roles", "pretraining", "content", "simulation", "timing", "evidence", "trees", "cuts")
