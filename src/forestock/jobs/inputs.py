from forestock.pipeline.files import JobFiles  # TRANSITION


def input_paths(main, options):
    return JobFiles.of(main, options).input_paths()


def check_stored_folder(folder, paths):
    JobFiles(tuple(paths), (), {}, None).check_stored_folder(folder)
