# Each attack against a defence that its paper beats, and each defence against an attack that its paper stops.
# Every pair also runs under FedAvg. Arguments are the defaults, except where a comment says why not.
data: {name: fashion-mnist, server_samples: 200}
pretrain_rounds: 100
rounds: 30
malicious: 0.2
attackers_per_round: 2
grid:
  case:
    No attack: {attack: NoAttack, aggregator: FedAvg}

    PGD: {attack: PGD, aggregator: NormClipping}
    # Krum never selects a scaled update. The rate is half of the honest one, as the authors' is.
    ConstrainAndScale: {attack: ConstrainAndScale, attack.factor: 1, attack.lr: 0.005, attack.epochs: 6, aggregator: Krum, aggregator.f: 2}
    # Bags, the most varied class.
    EdgeCase: {attack: EdgeCase, attack.source: 8, attack.radius: 2, aggregator: NormClipping}
    Blended: {attack: Blended, aggregator: FedAvg, rounds: 100}
    # A twentieth of the authors' passes, for time.
    A3FL: {attack: A3FL, attack.passes: 10, aggregator: RLR}
    IBA: {attack: IBA, aggregator: RLR}
    Cerberus: {attack: Cerberus, aggregator: FoolsGold}
    LayerCritical: {attack: LayerCritical, aggregator: MultiKrum, aggregator.f: 2}
    Neurotoxin: {attack: Neurotoxin, attack.form: code, attack.masked: 0.03, attack.share: 0.5, aggregator: NormClipping}
    Chameleon: {attack: Chameleon, aggregator: NormClipping}
    PoisonedFL: {attack: PoisonedFL, aggregator: TrimmedMean, aggregator.f: 2, rounds: 100}
    MPAF: {attack: MPAF, aggregator: TrimmedMean, aggregator.f: 2, rounds: 100}
    OptimisedIPM: {attack: OptimisedIPM, aggregator: Median, rounds: 100}
    OptimisedALIE: {attack: OptimisedALIE, aggregator: Median, rounds: 100}

    RLR: {attack: Backdoor, attack.share: 0.5, aggregator: RLR}
    WeakDP: {attack: ConstrainAndScale, attack.lr: 0.005, attack.epochs: 6, aggregator: WeakDP}
    MultiMetrics: {attack: PGD, aggregator: MultiMetrics}
    AlignIns: {attack: Backdoor, attack.share: 0.5, aggregator: AlignIns}
    # A twentieth of the authors' noise, for time.
    DeepSight: {attack: Backdoor, attack.share: 0.5, aggregator: DeepSight, aggregator.samples: 1000}
    # A tenth of the authors' epochs, for time.
    BackdoorIndicator: {attack: Backdoor, attack.share: 0.5, aggregator: BackdoorIndicator, aggregator.epochs: 20}
    FLARE: {attack: Backdoor, attack.share: 0.5, aggregator: FLARE}
    SignGuard: {attack: MinMax, aggregator: SignGuard}
    LASA: {attack: MinMax, aggregator: LASA}
    Zeno: {attack: IPM, attack.epsilon: 10, aggregator: Zeno, aggregator.f: 2}
    CAF: {attack: OptimisedIPM, aggregator: CAF, aggregator.f: 2}
  rule:
    own: {}
    FedAvg: {aggregator: FedAvg}
  seed: [0]
