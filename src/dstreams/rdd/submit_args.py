"""The settings in PYSPARK_SUBMIT_ARGS, which holds options of spark-submit."""

import re

from dstreams.settings import Settings

# Any other option is about the JVM or a cluster manager, and is passed over.
_SETTINGS = {
    "--master": Settings.master.name,
    "--name": Settings.app_name.name,
    "--files": Settings.files.name,
    "--archives": Settings.archives.name,
    "--py-files": Settings.py_files.name,
}
_PROPERTY = re.compile(r"^[ \t]*([^\s#!=:]+)[ \t]*[=:]?[ \t]*(.*?)\s*$", re.MULTILINE)


def settings_of(arguments: str) -> dict[str, str]:
    if not arguments:
        return {}
    import shlex

    try:
        words = iter(shlex.split(arguments))
    except ValueError as error:
        raise ValueError(
            f"PYSPARK_SUBMIT_ARGS cannot be read ({error}). Check its quotes."
        ) from None
    stored: dict[str, str] = {}
    given: dict[str, str] = {}
    for word in words:
        option, equals, value = word.partition("=")
        if option not in (*_SETTINGS, "--conf", "-c", "--properties-file"):
            continue
        value = value if equals else next(words, "")
        if not value:
            raise ValueError(f"{option} in PYSPARK_SUBMIT_ARGS has no value. Put one after it.")
        if option in _SETTINGS:
            given[_SETTINGS[option]] = value
        elif option == "--properties-file":
            with open(value, encoding="utf-8") as file:
                stored.update(_PROPERTY.findall(file.read()))
        else:
            key, equals, text = value.partition("=")
            if not equals:
                raise ValueError(f"--conf {value} in PYSPARK_SUBMIT_ARGS is not KEY=VALUE.")
            given[key] = text
    return stored | given
