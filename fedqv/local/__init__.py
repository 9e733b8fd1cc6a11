"""Local training: the LightningModule that a party trains, and the engines that run it."""
