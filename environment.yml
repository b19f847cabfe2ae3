# conda env create -f environment.yml, from this folder. It brings MPI and a PostgreSQL server too.
name: galpipe
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.11  # on a cluster with GPUs: pytorch-gpu
  - mpi4py
  - mpich
  - postgresql
  - numpy
  - h5py
  - matplotlib-base
  - pip
  - pip:
      - optuna>=5.1,<6
      - optuna-dashboard
      - --editable .
