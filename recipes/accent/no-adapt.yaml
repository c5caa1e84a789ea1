description: The baseline, CTC on the source accent alone. Sized for a CPU.
data:
  source: US
  target: CN
