import pytest
from helpers import write

from bench_ci.execute import noise_advice
from bench_ci.execute.topology import Cores, choose_cores, read_topology


def machine(root, nodes, siblings):
    """Writes the files of /sys that describe a machine."""
    for node, cpus in enumerate(nodes):
        write(root / f"sys/devices/system/node/node{node}/cpulist", f"{cpus}\n")
    for cpu, sharing in enumerate(siblings):
        write(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", f"{sharing}\n")
    return root


@pytest.fixture
def two_sockets(tmp_path):
    """Two Xeons of 24 cores with SMT, numbered as Linux does: all first threads, then all second ones."""
    return machine(tmp_path, ["0-23,48-71", "24-47,72-95"], [f"{cpu % 48},{cpu % 48 + 48}" for cpu in range(96)])


@pytest.fixture
def graviton(tmp_path):
    return machine(tmp_path, ["0-63"], range(64))


def chosen(root, allowed, threads=None, pin=False):
    return choose_cores(read_topology(set(allowed), root), threads, pin)


def test_pinning_takes_one_node_s_physical_cores_and_memory(two_sockets):
    assert chosen(two_sockets, range(96), pin=True) == Cores(list(range(24, 48)), memory_node=1)
    assert chosen(two_sockets, range(96), threads=25, pin=True) is None


def test_all_threads_means_physical_cores(two_sockets):
    assert chosen(two_sockets, range(96)) == Cores(list(range(48)), None)


def test_few_threads_stay_on_one_node_and_many_spill_to_siblings(two_sockets):
    assert chosen(two_sockets, range(96), threads=2).cpus == [46, 47]
    assert chosen(two_sockets, range(96), threads=49).cpus == [*range(48), 95]
    assert chosen(two_sockets, range(96), threads=97) is None


def test_a_cpu_set_is_respected(two_sockets):
    assert chosen(two_sockets, [1, 49, 50, 51, 30], pin=True) == Cores([1, 50, 51], memory_node=0)


def test_graviton_has_neither_smt_nor_nodes_to_choose(graviton):
    assert chosen(graviton, range(64), pin=True) == Cores(list(range(64)), None)


def test_a_quota_above_this_control_group_is_respected(graviton):
    write(graviton / "proc/self/cgroup", "0::/jobs/one\n")
    write(graviton / "sys/fs/cgroup/jobs/cpu.max", "250000 100000\n")
    write(graviton / "sys/fs/cgroup/jobs/one/cpu.max", "max 100000\n")
    assert chosen(graviton, range(64)).cpus == [62, 63]
    assert chosen(graviton, range(64), threads=3) is None


def test_a_version_1_quota_is_respected(graviton):
    write(graviton / "proc/self/cgroup", "4:memory:/a\n3:cpu,cpuacct:/docker/a\n")
    write(graviton / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n")
    write(graviton / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n")
    assert chosen(graviton, range(64)).cpus == [63]


def test_a_system_that_tells_nothing(tmp_path):
    assert chosen(tmp_path, range(4), pin=True) == Cores([0, 1, 2, 3], None)


def test_the_doctor_names_what_to_fix(two_sockets):
    write(two_sockets / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "powersave\n")
    write(two_sockets / "sys/devices/system/cpu/intel_pstate/no_turbo", "0\n")
    write(two_sockets / "proc/self/cgroup", "0::/\n")
    write(two_sockets / "sys/fs/cgroup/cpu.max", "200000 100000\n")
    said = " ".join(noise_advice.advice(read_topology(set(range(96)), two_sockets), two_sockets))
    assert all(word in said for word in ("governor is powersave", "Turbo", "SMT", "quota of 2 CPUs", "--pin"))


def test_the_doctor_leaves_a_tuned_machine_alone(graviton):
    assert noise_advice.advice(read_topology(set(range(64)), graviton), graviton) == []
    assert noise_advice.load_advice([0] * 8, [1, 0, 1, 98, 0, 0, 0, 0]) == []


def test_the_doctor_sees_other_load_and_a_busy_gpu():
    assert "50% busy" in noise_advice.load_advice([0] * 8, [40, 0, 5, 50, 0, 0, 0, 5])[0]
    assert "2 other processes" in noise_advice.gpu_advice({"processes": 3})[0]
