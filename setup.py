"""Ships the top-level `templates/` folder as the package `tcgen.templates`."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["tcgen", "tcgen.*"]), "tcgen.templates"],
    package_dir={"tcgen": "tcgen", "tcgen.templates": "templates"},
    package_data={"tcgen": ["py.typed"], "tcgen.templates": ["*.j2", "*/*.j2"]},
)
