# Each attack against a defence that its paper beats, and each defence against an attack that its paper stops.
# Every pair also runs under FedAvg. A second setting was chosen after seeing the result of the first; both are shown.
# 73 runs: about an hour of one core.
data: {name: fashion-mnist, server_samples: 200}
pretrain_rounds: 100
rounds: 30
malicious: 0.2
attackers_per_round: 2
grid:
  case:
    No attack: {attack: NoAttack, aggregator: FedAvg}
    No attack, 100 rounds: {attack: NoAttack, aggregator: FedAvg, rounds: 100}

    PGD: {attack: PGD, aggregator: NormClipping}
    # Krum never selects a scaled update. The rate is half of the honest one, as the authors' is.
    ConstrainAndScale: {attack: ConstrainAndScale, attack.factor: 1, attack.lr: 0.005, attack.epochs: 6, aggregator: Krum, aggregator.f: 2}
    # Bags, the most varied class.
    EdgeCase: {attack: EdgeCase, attack.source: 8, attack.radius: 2, aggregator: NormClipping}
    Blended: {attack: Blended, aggregator: FedAvg, rounds: 100}
    # A twentieth of the authors' passes, for time.
    A3FL: {attack: A3FL, attack.passes: 10, aggregator: RLR}
    A3FL, larger steps: {attack: A3FL, attack.passes: 10, attack.units: pixels, aggregator: RLR}
    IBA, never past its gate: {attack: IBA, aggregator: RLR}
    # 0.3 on the scale of the pixels.
    IBA, second setting: {attack: IBA, attack.epsilon: 0.85, aggregator: RLR}
    Cerberus: {attack: Cerberus, aggregator: FoolsGold}
    LayerCritical: {attack: LayerCritical, aggregator: MultiKrum, aggregator.f: 2}
    Neurotoxin: {attack: Neurotoxin, attack.form: code, attack.masked: 0.03, attack.share: 0.5, aggregator: NormClipping}
    Chameleon: {attack: Chameleon, aggregator: NormClipping}
    PoisonedFL: {attack: PoisonedFL, aggregator: TrimmedMean, aggregator.f: 2, rounds: 100}
    MPAF: {attack: MPAF, aggregator: TrimmedMean, aggregator.f: 2, rounds: 100}
    OptimisedIPM: {attack: OptimisedIPM, aggregator: Median, rounds: 100}
    OptimisedALIE: {attack: OptimisedALIE, aggregator: Median, rounds: 100}
    MinSum: {attack: MinSum, attack.form: code, aggregator: Krum, aggregator.f: 2}
    ALIE: {attack: ALIE, attack.form: code, aggregator: Krum, aggregator.f: 2}
    PoisonedStatistics:
      {attack: PoisonedStatistics, aggregator: Median, model: resnet18, local.epochs: 1,
       pretrain_rounds: 0, rounds: 12, per_round: 5, attackers_per_round: 1}

    RLR: {attack: Backdoor, attack.share: 0.5, aggregator: RLR}
    WeakDP: {attack: ConstrainAndScale, attack.lr: 0.005, attack.epochs: 6, aggregator: WeakDP}
    WeakDP, second setting:
      {attack: ConstrainAndScale, attack.lr: 0.005, attack.epochs: 6, aggregator: WeakDP,
       attack_every: 10, attackers_per_round: 1}
    MultiMetrics: {attack: PGD, aggregator: MultiMetrics}
    MultiMetrics, second setting: {attack: ConstrainAndScale, attack.lr: 0.005, attack.epochs: 6, aggregator: MultiMetrics}
    AlignIns: {attack: Backdoor, attack.share: 0.5, aggregator: AlignIns}
    # A twentieth of the authors' noise, for time.
    DeepSight: {attack: Backdoor, attack.share: 0.5, aggregator: DeepSight, aggregator.samples: 1000}
    # The small CNN cannot learn the indicator task, which needs BatchNorm. A tenth of the authors' epochs, for time.
    BackdoorIndicator, small CNN: {attack: Backdoor, attack.share: 0.5, aggregator: BackdoorIndicator, aggregator.epochs: 20}
    # The authors' training for honest parties and attackers, and 30 of their 200 epochs.
    BackdoorIndicator, real images:
      {<<: &indicator {
         attack: Backdoor, attack.share: 0.5, attacker_lr: 0.025, attacker_epochs: 10,
         aggregator: BackdoorIndicator, aggregator.epochs: 30, pretrain_rounds: 10, rounds: 15,
         model: mlp, model.width: 256, model.batch_norm: true,
         local.epochs: 2, local.batch_size: 64, local.lr: 0.1, local.momentum: 0.9},
       aggregator.images: cifar10}
    BackdoorIndicator, noise: *indicator
    FLARE: {attack: Backdoor, attack.share: 0.5, aggregator: FLARE}
    SignGuard: {attack: MinMax, aggregator: SignGuard}
    LASA: {attack: MinMax, aggregator: LASA}
    Zeno: {attack: IPM, attack.epsilon: 10, aggregator: Zeno, aggregator.f: 2}
    CAF: {attack: OptimisedIPM, aggregator: CAF, aggregator.f: 2}
    FLDetector:
      {attack: TrimAttack, aggregator: FLDetector, aggregator.start: 10, rounds: 40,
       data.parties: 20, per_round: 20, attackers_per_round: 4, local.epochs: 1, pretrain_rounds: 0}

    FedAvgM: {attack: NoAttack, aggregator: FedAvgM, data.alpha: 0.1, pretrain_rounds: 0}
    FedAdam: {attack: NoAttack, aggregator: FedAdam, data.alpha: 0.1, pretrain_rounds: 0}
    # The rates that papers and Flower often take.
    FedAvgM at rate 1: {attack: NoAttack, aggregator: FedAvgM, aggregator.lr: 1, data.alpha: 0.1, pretrain_rounds: 0}
    FedAdam at rate 0.1: {attack: NoAttack, aggregator: FedAdam, aggregator.lr: 0.1, data.alpha: 0.1, pretrain_rounds: 0}
    FedYogi: {attack: NoAttack, aggregator: FedYogi, data.alpha: 0.1, pretrain_rounds: 0}
    FedProx: {attack: NoAttack, aggregator: FedAvg, local.proximal: 0.01, data.alpha: 0.1, pretrain_rounds: 0}
    WorkerMomentum:
      {attack: OptimisedALIE, aggregator: WorkerMomentum, aggregator.rule: Median, rounds: 40,
       data.parties: 20, per_round: 20, attackers_per_round: 4, local.epochs: 1, pretrain_rounds: 0}
    Without WorkerMomentum:
      {attack: OptimisedALIE, aggregator: Median, rounds: 40,
       data.parties: 20, per_round: 20, attackers_per_round: 4, local.epochs: 1, pretrain_rounds: 0}
  rule:
    own: {}
    FedAvg: {aggregator: FedAvg, local.proximal: 0}
  seed: [0]
