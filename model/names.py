"""The models that `--model` accepts, and where each lives. Reading this imports none of them."""

FORECASTERS = {
    "cassim-plus": "plus.forecaster.CasSimPlus",
    "cassim": "published.Published",
    "naive": "naive.Naive",
    "ridge": "baselines.tabular.Ridge",
    "boosted-trees": "baselines.tabular.BoostedTrees",
    "co-adoption": "baselines.coadoption.CoAdoption",
    "seismic": "baselines.seismic.Seismic",
    "feature-based": "baselines.feature_based.FeatureBased",
    "deepcas": "baselines.deepcas.DeepCas",
    "deephawkes": "baselines.deephawkes.DeepHawkes",
    "cascn": "baselines.cascn.CasCN",
    "casseqgcn": "baselines.casseqgcn.CasSeqGCN",
    "casflow": "baselines.casflow.CasFlow",
    "tempcas": "baselines.tempcas.TempCas",
    "coupledgnn": "baselines.coupledgnn.CoupledGNN",
    "forest": "baselines.forest.Forest",
    "deepdiffuse": "baselines.deepdiffuse.DeepDiffuse",
    "topolstm": "baselines.topolstm.TopoLSTM",
    "snidsa": "baselines.snidsa.SNIDSA",
    "dyhgcn": "baselines.dyhgcn.DyHGCN",
}

# What `--without` can leave out. The first three are the paper's ablations -h/r, -up and -x.
PARTS = ("roles", "pretraining", "content", "simulation", "timing", "evidence", "trees", "cuts")
