extends: digits/binary
description: For `compare`. The paper's table 2, on MNIST, USPS and SVHN, or on your own folders of images.
data:
  batch_size: 400
examples:
  image_size: 16
  light_on_dark: true # SVHN's digits are faint, and more often dark than light
  tasks: []
classifier:
  hidden_sizes: [1024, 512]
  dropout: 0.3
objectives:
  start: 0.5
  adversarial:
    conditional: true # SVHN's digits are not equally common, so aligning whole domains would mix classes
trainer:
  max_steps: 300
  validate_every_steps: 30
