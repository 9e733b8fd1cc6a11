"""Local training: a party's job, the LightningModule that it trains, and the engines that run it."""
