"""An engine that trains a round's parties side by side on one GPU, each as replays of a CUDA graph."""
