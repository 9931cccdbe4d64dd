import numba
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score

from cassim.pipeline.text import layout
from cassim.pipeline.text.layout import import_umap, project_2d


@pytest.mark.parametrize("sample", [120, 1000])
def test_groups_stay_apart_on_the_map_also_outside_the_sample(monkeypatch, sample):
    monkeypatch.setattr(layout, "SAMPLE", sample)
    groups = np.arange(300) % 4
    positions = project_2d(np.eye(10)[groups] + np.random.default_rng(0).normal(scale=0.1, size=(300, 10)), seed=0)
    assert silhouette_score(positions, groups) > 0.7
    assert len(np.unique(positions, axis=0)) == min(sample, 300)


def test_few_points_in_a_plane_keep_their_distances():
    points = np.array([[0, 0, 7], [3, 0, 7], [0, 4, 7], [0, 0, 7]])
    assert pdist(project_2d(points, seed=0)) == pytest.approx([3, 4, 0, 5, 3, 4], abs=1e-5)


@pytest.mark.parametrize("vectors", [np.zeros((0, 3)), np.ones((500, 3)), np.arange(150).reshape(-1, 1)])
def test_degenerate_vectors_get_finite_positions(vectors):
    positions = project_2d(vectors, seed=0)
    assert positions.shape == (len(vectors), 2)
    assert np.isfinite(positions).all()


def test_importing_umap_compiles_no_unused_kernel_and_restores_numba():
    assert import_umap().label_prop.procrustes_align.signatures == []
    assert numba.njit is numba.core.decorators.njit
