# Create it from this folder: micromamba create -f environment.yml (or conda env create), then activate `risksets`.
name: risksets
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - -r requirements.txt
      - -e .
