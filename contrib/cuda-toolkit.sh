#!/bin/bash
# Usage: contrib/cuda-toolkit.sh
#
# Prints the folder of a CUDA toolkit that has bin/nvcc. If this machine has none, installs the
# compiler and the headers under build/ first, from NVIDIA's Python packages.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly PACKAGES=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85)
readonly SITE=$PWD/build/cuda
readonly OWN=$SITE/nvidia/cu13

# In the order in which configure looks.
if nvcc=$(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v nvcc); then
    echo "${nvcc%/bin/nvcc}"
    exit
fi

# nvcc looks for its libraries in lib64. The link comes last, so it also marks a whole installation.
if [ ! -e "$OWN/lib64" ]; then
    # shellcheck source=contrib/packages.sh
    . contrib/packages.sh build
    install_packages g++ python3-pip
    echo "Installing the CUDA compiler under build/" >&2
    python3 -m pip install --quiet --upgrade --no-deps --target "$SITE" "${PACKAGES[@]}" >&2
    ln -s lib "$OWN/lib64"
fi
echo "$OWN"
