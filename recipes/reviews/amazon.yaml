extends: digits/binary
description: For `compare`. The paper's table 3, on the Amazon reviews, or on your own table of texts.
task: texts
examples:
  tasks: []
classifier:
  hidden_sizes: 500
  input_dropout: 0.7
  ladder_noise: 0.1
objectives:
  pretrain: 0.1
  adversarial:
    weight: 0.3
  self_training:
    half_life_steps: 10
    min_confidence: 0.6
trainer:
  max_steps: 240
compare:
  methods: [no-adapt, msda, ladder, dann, dauto, dauto+self-training]
  lambdas: [1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100]
  mus: [1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100]
