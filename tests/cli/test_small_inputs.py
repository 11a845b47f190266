from sparkrec.cli.output import are_small


def test_only_local_files_of_four_megabytes_in_all_are_small(tmp_path):
    (tmp_path / "folder/part").mkdir(parents=True)
    (tmp_path / "folder/part/rows").write_bytes(bytes(3 * 2**20))
    (tmp_path / "file").write_bytes(bytes(2**20))
    folder, file = str(tmp_path / "folder"), str(tmp_path / "file")
    assert are_small([folder, file])
    unknown = ([], [file, None], [file, "shop.events"], [file, "s3a://bucket/events"], [f"{folder}/*"], ["x" * 5000])
    assert not any(map(are_small, ([folder, file, file], *unknown)))
