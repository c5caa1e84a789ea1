description: The weight that `speech-da adapt` gives each objective that --method turns on.
objectives:
  self_training:
    weight: 1
  adversarial:
    weight: 0.1
  reconstruction:
    weight: 0.1
