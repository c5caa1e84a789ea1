extends: accent/dauto
description: A small, short DAuto for the synthetic speech of `speech-da demo`.
data:
  target: [CN, IN]
  batch_size: 12
model:
  conv_channels: 96
  hidden_size: 64
  dropout: 0
objectives:
  start: 0.3
  reconstruction:
    weight: 0.02
  adversarial:
    weight: 0.5
    ramp: false
optimizer:
  learning_rate: 0.006
trainer:
  max_steps: 500
