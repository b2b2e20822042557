import re

PACKAGE_ORDER = (
    *("common", "rules", "statistics", "episodes", "engine", "players", "agent_files", "reports"),
    *("uploads", "contests", "fitting", "training", "environment", "cli"),
)


def test_imports_follow_the_package_order(project_root):
    for module_path in (project_root / "local_arena").rglob("[!_]*.py"):
        own_package = (
            module_path.relative_to(project_root / "local_arena").parts[0].removesuffix(".py")
        )
        imported_packages = re.findall(
            r"(?:from|import) local_arena\.(\w+)", module_path.read_text()
        )
        assert set(imported_packages) <= set(
            PACKAGE_ORDER[: PACKAGE_ORDER.index(own_package) + 1]
        ), module_path
    for module_path in (project_root / "agent").glob("*.py"):
        assert not re.search(r"(from|import) (local_arena|submission)", module_path.read_text())
