version: 2
build:
  os: ubuntu-24.04
  tools:
    python: "3.15"
  jobs:
    pre_install:
      - pip install torch --index-url https://download.pytorch.org/whl/cpu
python:
  install:
    - method: pip
      path: .
      extra_requirements: [docs, model]
sphinx:
  configuration: docs/conf.py
  fail_on_warning: true
