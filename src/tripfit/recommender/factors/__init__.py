"""The tour paper's factor models: SVD, PMF, cPMF and GcPMF (Ge and others, KDD 2011)."""
