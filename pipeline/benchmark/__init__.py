"""The paper's evaluation on any data set: many models, windows and seeds, with ablations and sweeps."""
