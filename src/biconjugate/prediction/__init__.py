"""Learning values from transitions: the `Predictor`, and its trials in sweeps."""
