"""Writes recordings in the formats that numpy and soundfile don't, each through its own library."""

import h5py
import nptdms
import numpy as np
import pyarrow
import pyarrow.parquet
import pyuff


def write_mat73(path, variables):
    """As MATLAB lays it out: transposed, with text as uint16, and a list as a cell of references."""

    def put(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for key, part in value.items():
                put(item, key, part)
        elif isinstance(value, list):
            store = group.file.require_group("#refs#")
            references = [[put(store, str(len(store)), part).ref] for part in value]
            item, kind = group.create_dataset(name, data=references, dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(np.asarray(value, float).T)), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_parquet(path, columns, **metadata):
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path)


def write_tdms(path, channels, segment=4800, **properties):
    with nptdms.TdmsWriter(path) as writer:
        for start in range(0, max(map(len, channels.values())), segment):
            writer.write_segment(
                [
                    nptdms.ChannelObject("rig", name, values[start : start + segment], properties)
                    for name, values in channels.items()
                    if start < len(values)
                ]
            )


def write_uff(path, channels, rate_hz, unit="NONE", binary=0, **fields):
    sets = [
        pyuff.prepare_58(
            binary=binary,
            id1=name,
            func_type=1,
            rsp_node=node,
            rsp_dir=3,
            ref_node=0,
            ref_dir=0,
            data=np.asarray(values, float),
            x=np.arange(len(values)) / rate_hz,
            abscissa_spacing=1,
            abscissa_spec_data_type=17,
            ordinate_spec_data_type=12,
            orddenom_spec_data_type=0,
            ordinate_axis_units_lab=unit,
        )
        | fields
        for node, (name, values) in enumerate(channels.items(), 1)
    ]
    pyuff.UFF(str(path)).write_sets(sets, "add", force_double="ord_data_type" not in fields)
