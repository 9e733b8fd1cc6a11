# Table 2: three defences, alone and under FedQV. The paper names no data set; its figures fit Fashion-MNIST.
# 162 runs: about two and a quarter hours of one core.
published: published/table2.csv
data:
  name: fashion-mnist
grid:
  threat:
    Neurotoxin 1%: {attack: Neurotoxin, malicious: 0.01}
    Neurotoxin 5%: {attack: Neurotoxin, malicious: 0.05}
    Neurotoxin 10%: {attack: Neurotoxin, malicious: 0.1}
    Min-Max 10%: {attack: MinMax, malicious: 0.1}
    Min-Max 30%: {attack: MinMax, malicious: 0.3}
    Min-Max 50%: {attack: MinMax, malicious: 0.5}
    QV-Adaptive 10%: {attack: QVAdaptive, malicious: 0.1}
    QV-Adaptive 30%: {attack: QVAdaptive, malicious: 0.3}
    QV-Adaptive 50%: {attack: QVAdaptive, malicious: 0.5}
  aggregator:
    Multi-Krum: {class_path: MultiKrum, init_args: {f: 1}}
    Multi-Krum + FedQV: {class_path: FedQV, init_args: {defence: MultiKrum, defence.f: 1}}
    Trimmed-Mean: {class_path: TrimmedMean, init_args: {f: 1}}
    Trimmed-Mean + FedQV: {class_path: FedQV, init_args: {defence: TrimmedMean, defence.f: 1}}
    Reputation: Reputation
    Reputation + FedQV: {class_path: FedQV, init_args: {defence: Reputation}}
  seed: [0, 1, 2]
