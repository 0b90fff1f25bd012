# What `oryx gate` asks of a run. A rule passes only if its whole interval does.
version: 1
confidence_level: 0.95
rules:
  - {id: no-worse, metric: escalations caught, kind: non_inferiority, margin: 0.05}
  - {id: false-alarms, metric: false alarms, max: 0.25}
