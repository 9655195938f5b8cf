# A GitHub Actions workflow to copy. It expects a copy of tflchef, such as a submodule, in
# third_party/tflchef, and a suite in tests/pools.yaml.
name: fixtures
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "./third_party/tflchef[litert]" pytest pytest-xdist
      - name: The committed fixtures are current, and LiteRT agrees with them
        run: tflchef fixtures tests/pools.yaml -o tests/fixtures --check --against litert
      - name: Our runtime gives the goldens
        run: pytest -n auto tests
