"""img2dataset to 256 px shards, one for each process: img2dataset_fetch.py URLS COUNT PROCESSES THREADS."""

import json
import math
import sys
from pathlib import Path

from img2dataset import download

if __name__ == "__main__":
    count, processes, threads = map(int, sys.argv[2:])
    download(
        sys.argv[1],
        input_format="csv",
        output_folder="shards",
        output_format="webdataset",
        image_size=256,
        resize_mode="keep_ratio",
        encode_quality=92,
        processes_count=processes,
        thread_count=threads,
        number_sample_per_shard=math.ceil(count / processes),
    )
    # Its own clock, which leaves out the start of its processes.
    shards = [json.loads(file.read_text()) for file in Path("shards").glob("*_stats.json")]
    seconds = max(shard["end_time"] for shard in shards) - min(shard["start_time"] for shard in shards)
    print(json.dumps({"seconds": seconds, "stored": sum(shard["successes"] for shard in shards)}))
