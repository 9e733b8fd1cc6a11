"""A party: load the global model, train it, and reply."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedqv.core.randomness import stream_key
from fedqv.integrations.flower import train_reply
from fedqv_example import task

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    seed, round = context.run_config["seed"], message.content["config"]["server-round"]
    party, parties = context.node_config["partition-id"], context.node_config["num-partitions"]
    model = task.build_model(seed)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    x, y = task.party_data(party, parties, seed)
    loss = task.train(model, x, y, stream_key(seed, "party training", round, party))
    return train_reply(message, model, size=len(y), metrics={"train_loss": loss})
