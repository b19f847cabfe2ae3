"""What galpipe says of GPUs, with stand-ins for their drivers."""

import os

import pytest
import torch

from galpipe import hardware
from galpipe.hardware import Gpu, GpuFault, TorchBuild, mismatch, torch_build
from galpipe.nn.device import choose_device, is_gpu_fault

CUDA_13, CUDA_12_6 = TorchBuild("CUDA", (13, 0)), TorchBuild("CUDA", (12, 6))


@pytest.fixture
def v100_with_a_cuda_13_wheel(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100-SXM2-32GB, 580.65.06, 7.0'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    monkeypatch.setattr(hardware, "torch_build", lambda: CUDA_13)
    hardware.gpus.cache_clear()
    yield
    hardware.gpus.cache_clear()


@pytest.mark.parametrize(
    ("build", "gpu", "remedy"),
    [
        (CUDA_13, Gpu("H100", "CUDA", (535, 104), (9, 0)), "needs NVIDIA's driver 580, and this is 535"),
        (CUDA_13, Gpu("V100", "CUDA", (580, 65), (7, 0)), "whl/cu126"),
        (CUDA_12_6, Gpu("B200", "CUDA", (580, 65), (10, 0)), "whl/cu130"),
        (CUDA_13, Gpu("MI250X", "ROCm"), "needs a ROCm build"),
        (TorchBuild("CPU"), Gpu("H100", "CUDA", (580, 65), (9, 0)), "needs a CUDA build"),
    ],
)
def test_a_build_that_does_not_suit_the_card_names_the_driver_or_the_wheel(build, gpu, remedy):
    assert remedy in mismatch(build, gpu)


def test_builds_that_suit_their_cards():
    assert not mismatch(CUDA_13, Gpu("H100", "CUDA", (580, 65), (9, 0)))
    assert not mismatch(CUDA_12_6, Gpu("V100", "CUDA", (535, 104), (7, 0)))
    assert not mismatch(TorchBuild("ROCm", (6, 4)), Gpu("MI250X", "ROCm"))


@pytest.mark.parametrize(
    ("metadata", "hip", "build"),
    [
        ("Version: 2.13.0+cpu", None, "CPU"),
        ("Version: 2.13.0+cu126", None, "CUDA 12.6"),
        ('Version: 2.13.0\nRequires-Dist: cuda-toolkit[cublas,cudart]==13.0.2; os_name == "posix"', None, "CUDA 13.0"),
        ("Version: 2.13.0+rocm7.1", "7.1.25424", "ROCm 7.1"),
    ],
)
def test_the_build_of_torch(metadata, hip, build, tmp_path, monkeypatch):
    (tmp_path / "torch-2.13.0.dist-info").mkdir()
    (tmp_path / "torch-2.13.0.dist-info/METADATA").write_text(f"Name: torch\n{metadata}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(torch.version, "hip", hip)
    assert str(torch_build()) == build


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose GPU does not work")
@pytest.mark.usefixtures("v100_with_a_cuda_13_wheel")
def test_a_gpu_that_is_present_and_unusable_is_explained(caplog):
    with pytest.raises(GpuFault, match=r"has dropped the Tesla V100.*cu126"):
        choose_device(need_gpu=True)
    assert choose_device().type == "cpu" and "V100-SXM2-32GB is not used" in caplog.text


def test_faults_of_the_gpu_are_told_from_faults_of_the_trial():
    assert is_gpu_fault(RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"))
    assert is_gpu_fault(RuntimeError("HIP error: invalid device function"))
    assert not is_gpu_fault(RuntimeError("mat1 and mat2 shapes cannot be multiplied"))
    assert not is_gpu_fault(torch.OutOfMemoryError("CUDA out of memory"))
