"""A voxel grid as it is stored, in about a sixth of the space that float16 values would take.

The codec is predictive (DPCM). Each active vertex is predicted from its neighbours in its brick, and the residual is
quantised to one byte a value. A vertex that has had less rendering weight gets a larger quantisation step. Zstandard
then compresses the bytes.
"""

import quadrants as qd
import torch
import zstandard
from torch import Tensor

from ...core.state import State
from ...runtime.kernels import Bytes, Floats, Ints, Static
from ...runtime.simd import LANES, Vec16, Vec16s
from .bitsets import BLOCK_SIZE, unpack_bits
from .occupancy import OccupancyGrid, get_bit
from .simd import NUM_FEATURES, SPARE_LANE, with_spare_lane
from .voxel_grid import VoxelGrid

# The quantisation steps at level 0, which are stored with the codes. Each further level multiplies them by √2.
FEATURE_STEP, DENSITY_STEP = 0.008, 0.009
TYPICAL_LEVEL, MAX_LEVEL = 10, 16
OVERFLOW_LEVEL = 40  # a level is raised up to this if the residual does not fit in a byte
SMALL_GRID = 4_000_000  # a grid with fewer vertices is quantised more finely, since its file is small anyway
TASKS = 1024  # the bricks are divided among this many parallel tasks


def encode_grid(grid: VoxelGrid, with_features: bool = True) -> State:
    """Return what rendering needs. Without features, the log density is stored in half precision."""
    occupancy = grid.occupancy
    state = {
        "blocks": torch.tensor(occupancy.voxel_bits.shape, device="cpu"),
        "voxels": compress(occupancy.voxel_bits),
        "low_and_voxel_size": torch.tensor([*occupancy.low, occupancy.voxel_size], dtype=torch.float64, device="cpu"),
    }
    if not with_features:
        return state | {"log_density": grid.log_density[occupancy.active_vertices()].half()}
    active_bits, brick_ends = _active_by_brick(occupancy)
    levels = _quantisation_levels(grid.accumulated_weight[unpack_bits(active_bits)])
    codes = active_bits.new_empty(int(brick_ends[-1]) * LANES + 1, dtype=torch.uint8)  # a kernel takes no empty array
    _run_codec(grid, active_bits, brick_ends, levels, codes, (FEATURE_STEP, DENSITY_STEP), encodes=True)
    steps = torch.tensor([FEATURE_STEP, DENSITY_STEP], dtype=torch.float64, device="cpu")
    return state | {"steps": steps, "levels": compress(levels), "codes": compress(codes[:-1])}


def encode_optimiser_state(grid: VoxelGrid) -> State:
    """Return what further training needs in addition to `encode_grid`."""
    vertices, tables = grid.occupancy.active_vertices(), _tables(grid)
    names = "density_moments", "feature_moments", "accumulated_weight"
    return {name: tables[name][vertices].bfloat16() for name in names}


def decode_grid(state: State, contracted: bool, device: torch.device) -> VoxelGrid:
    """Rebuild a grid. Any of its tables may also be stored uncompressed, with an entry for each active vertex."""
    geometry, blocks = state["low_and_voxel_size"].numpy(), state["blocks"]
    voxels = _decompress(state["voxels"], 8 * int(blocks.prod())).view(torch.int64).view(blocks.tolist())
    occupancy = OccupancyGrid(voxels.to(device), geometry[:3].copy(), float(geometry[3]), contracted)
    grid = VoxelGrid.empty(occupancy, with_features="codes" in state or "features" in state)
    if "codes" in state:
        active_bits, brick_ends = _active_by_brick(occupancy)
        count = int(brick_ends[-1])
        levels = _decompress(state["levels"], count + 1).to(device)
        codes = _decompress(state["codes"], count * LANES).to(device)
        if count:
            _run_codec(grid, active_bits, brick_ends, levels, codes, tuple(state["steps"].tolist()), encodes=False)
    if uncompressed := {name: table for name, table in _tables(grid).items() if name in state}:
        vertices = occupancy.active_vertices()
        for name, table in uncompressed.items():
            table[vertices] = state[name].to(device).float()
    return grid


def compress(tensor: Tensor) -> Tensor:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=torch.get_num_threads())
    return torch.frombuffer(bytearray(compressor.compress(tensor.cpu().numpy().data.cast("B"))), dtype=torch.uint8)


def _decompress(compressed: Tensor, size: int) -> Tensor:
    """Raises ValueError unless the content has exactly `size` bytes."""
    content = torch.empty(size, dtype=torch.uint8, device="cpu")
    try:
        with zstandard.ZstdDecompressor().stream_reader(compressed.numpy().data) as reader:
            if reader.readinto(content.numpy()) != size or reader.read(1):
                raise ValueError("a packed table does not match the grid")
    except zstandard.ZstdError as error:
        raise ValueError(f"a packed table is damaged: {error}") from error
    return content


def _tables(grid: VoxelGrid) -> State:
    return {
        "log_density": grid.log_density,
        "features": grid.features[:, :NUM_FEATURES],
        "density_moments": grid.density_moments,
        "feature_moments": grid.features[:, SPARE_LANE],
        "accumulated_weight": grid.accumulated_weight,
    }


def _active_by_brick(occupancy: OccupancyGrid) -> tuple[Tensor, Tensor]:
    """Return each brick's bits of active vertices, and the number of active vertices up to its end."""
    bits = occupancy.active_vertex_bits()
    return bits, unpack_bits(bits).view(-1, BLOCK_SIZE).sum(1, dtype=torch.int32).cumsum(0, dtype=torch.int32)


def _quantisation_levels(accumulated_weight: Tensor) -> Tensor:
    """Make each step proportional to 1 / √weight, so that every vertex adds the same error to the images."""
    small_grid_bonus = max(SMALL_GRID / max(len(accumulated_weight), 1), 1.0)
    relative_weight = accumulated_weight / accumulated_weight.mean().clamp_min(1e-20) * small_grid_bonus
    levels = (TYPICAL_LEVEL - relative_weight.add_(1e-9).log2_()).round_().clamp_(0, MAX_LEVEL).byte()
    return torch.cat([levels, levels.new_zeros(1)])  # a kernel takes no empty array


def _run_codec(
    grid: VoxelGrid, active_bits: Tensor, brick_ends: Tensor, levels: Tensor, codes: Tensor, steps: tuple, encodes: bool
) -> None:
    decoded = grid.features.new_empty(TASKS * BLOCK_SIZE, LANES)
    tables = grid.log_density, grid.features, active_bits.view(torch.int32), brick_ends
    _codec(*tables, levels, codes, decoded, *steps, encodes)


@qd.func
def _predict(active_bits: Ints, decoded: Vec16s, brick: int, task: int, local: int, previous: Vec16) -> Vec16:
    """Average a vertex's active lower neighbours in its brick. With none, use the `previous` decoded vertex."""
    total, count = 1e-3 * previous, 1e-3
    for stride in qd.static((16, 4, 1)):
        if local // stride & 3 and get_bit(active_bits, brick * BLOCK_SIZE + qd.max(local - stride, 0)):
            total, count = total + decoded[task * BLOCK_SIZE + local - stride], count + 1
    return total * (1 / count)


@qd.func
def _step_scale(level: int) -> float:
    """Return √2 ** level."""
    return (1 << (qd.min(level, OVERFLOW_LEVEL) >> 1)) * qd.select(level & 1, 1.41421356, 1.0)


@qd.kernel(fastcache=True)
def _codec(
    log_density: Floats,
    features: Vec16s,
    active_bits: Ints,
    brick_ends: Ints,
    levels: Bytes,
    codes: Bytes,
    decoded: Vec16s,  # each task's current brick
    feature_step: float,
    density_step: float,
    encodes: Static,
) -> None:
    """Encode or decode the grid. A vertex is one vector here, with its log density in the spare lane.

    The encoder decodes too, so that it predicts from the same values as the decoder will.
    """
    qd.loop_config(block_dim=8)
    for task in range(TASKS):
        bricks_per_task = (brick_ends.shape[0] + TASKS - 1) // TASKS
        steps = with_spare_lane(qd.Vector.one(qd.f32, LANES) * feature_step, density_step)
        for brick in range(
            qd.max(task * bricks_per_task, 1), qd.min((task + 1) * bricks_per_task, brick_ends.shape[0])
        ):
            entry, value = brick_ends[brick - 1], qd.Vector.zero(qd.f32, LANES)  # `entry` counts the active vertices
            for local in range(BLOCK_SIZE):
                vertex = brick * BLOCK_SIZE + local
                if get_bit(active_bits, vertex):
                    prediction = _predict(active_bits, decoded, brick, task, local, value)
                    level, code = int(levels[entry]), qd.Vector.zero(qd.f32, LANES)
                    if qd.static(encodes):
                        residual = (with_spare_lane(features[vertex], log_density[vertex]) - prediction) / steps
                        largest = qd.max(residual, 0.0 - residual).max()
                        while largest > 127 * _step_scale(level) and level < OVERFLOW_LEVEL:
                            level += 1
                        code = qd.round(residual * (1 / _step_scale(level)))
                        levels[entry] = qd.u8(level)
                        for lane in qd.static(range(LANES)):
                            codes[entry * LANES + lane] = qd.u8(int(code[lane]) + 128)
                    else:
                        code = Vec16([float(codes[entry * LANES + lane]) for lane in qd.static(range(LANES))]) - 128.0
                    value = prediction + code * steps * _step_scale(level)
                    decoded[task * BLOCK_SIZE + local] = value
                    if qd.static(not encodes):
                        features[vertex], log_density[vertex] = with_spare_lane(value, 0.0), value[SPARE_LANE]
                    entry += 1
