extends: accent/no-adapt
description: CTC and an adversarial accent head on untranscribed target audio. Sized for a CPU.
objectives:
  start: 0.5 # the discriminator is conditioned on posteriors, which mean nothing at first
  adversarial:
    weight: 2
    conditional: true
    skip_blanks: true
