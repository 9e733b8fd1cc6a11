"""The report: `collect` sorts runs into cells, `compare` judges them, `render` shows them, `writing` joins these.

Importing any of them does not import torch.
"""
