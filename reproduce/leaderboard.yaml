# Every rule that suits a run from scratch with 10 parties in 100, on Fashion-MNIST.
# A rule that asks is told to expect 3 attackers in 10; Bulyan allows only 1.
# leaderboard_search.yaml picks the arguments.
# 370 runs: about six hours of one core.
data:
  name: fashion-mnist
malicious: 0.3
grid:
  attack:
    No attack: {attack: NoAttack}
    LabelFlip: {attack: LabelFlip}
    TrimAttack: {attack: TrimAttack}
    MinMax: {attack: MinMax}
    ALIE: {attack: ALIE}
    SignFlip: {attack: SignFlip}
    PoisonedFL: {attack: PoisonedFL}
    Backdoor: {attack: Backdoor}
    Backdoor on half: {attack: Backdoor, attack.share: 0.5}
    Blended: {attack: Blended}
  rule:
    AuditedFedQV: {aggregator: AuditedFedQV}
    GuardedFedQV: {aggregator: GuardedFedQV, data.server_samples: 200}
    FedQV: {aggregator: FedQV}
    FedAvg: {aggregator: FedAvg}
    SqrtAvg: {aggregator: SqrtAvg}
    Plain mean: {aggregator: FixedWeights}
    Krum: {aggregator: Krum, aggregator.f: 3}
    MultiKrum: {aggregator: MultiKrum, aggregator.f: 3}
    Bulyan: {aggregator: Bulyan}
    Median: {aggregator: Median}
    TrimmedMean: {aggregator: TrimmedMean, aggregator.f: 3}
    GeometricMedian: {aggregator: GeometricMedian}
    NormClipping: {aggregator: NormClipping}
    CenteredClipping: {aggregator: CenteredClipping}
    # The default radius of 10 is too wide to clip this model's honest updates.
    CenteredClipping, radius 1: {aggregator: CenteredClipping, aggregator.radius: 1}
    Reputation: {aggregator: Reputation}
    FLTrust: {aggregator: FLTrust, data.server_samples: 200}
    FLTrust, 100 samples: {aggregator: FLTrust, data.server_samples: 100}
    FoolsGold: {aggregator: FoolsGold}
    FLAME: {aggregator: FLAME}
    DnC: {aggregator: DnC, aggregator.f: 3}
    CAF: {aggregator: CAF, aggregator.f: 3}
    MultiMetrics: {aggregator: MultiMetrics}
    WeakDP: {aggregator: WeakDP}
    RLR: {aggregator: RLR}
    SignGuard: {aggregator: SignGuard}
    AlignIns: {aggregator: AlignIns}
    LASA: {aggregator: LASA}
    Zeno: {aggregator: Zeno, aggregator.f: 3, data.server_samples: 200}
    FLARE: {aggregator: FLARE, data.server_samples: 200}
    DeepSight: {aggregator: DeepSight, aggregator.samples: 1000}
    NNM + TrimmedMean: {aggregator: NNM, aggregator.f: 3, aggregator.rule: TrimmedMean, aggregator.rule.f: 3}
    ARC + TrimmedMean: {aggregator: ARC, aggregator.f: 3, aggregator.rule: TrimmedMean, aggregator.rule.f: 3}
    Bucketing + Median: {aggregator: Bucketing, aggregator.rule: Median}
    MultiKrum + FedQV: {aggregator: FedQV, aggregator.defence: MultiKrum, aggregator.defence.f: 3}
    TrimmedMean + FedQV: {aggregator: FedQV, aggregator.defence: TrimmedMean, aggregator.defence.f: 3}
    Reputation + FedQV: {aggregator: FedQV, aggregator.defence: Reputation}
