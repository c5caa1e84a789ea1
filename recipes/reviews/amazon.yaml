description: For `compare`. The paper's table 3, on the Amazon reviews, or on your own table of texts.
task: texts
data:
  source: all
  target: all
  batch_size: 64
classifier:
  hidden_sizes: 500
  input_dropout: 0.7
  ladder_noise: 0.1
objectives:
  pretrain: 0.1
  reconstruction:
    weight: 1
  adversarial:
    weight: 0.3
  self_training:
    half_life_steps: 10
    min_confidence: 0.6
optimizer:
  name: adadelta
  learning_rate: 1
  weight_decay: 0
  warmup: 0
  schedule: constant
trainer:
  max_steps: 240
  clip_norm: 0
  validate_every_steps: 20
  checkpoint_every_steps: 1000
selection:
  rule: label-free
compare:
  methods: [no-adapt, msda, ladder, dann, dauto, dauto+self-training, msda+self-training]
  lambdas: [1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100] # the paper's grid, for compare.search
  mus: [1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100]
