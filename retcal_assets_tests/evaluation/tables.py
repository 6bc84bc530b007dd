"""Small result files for tests."""


def write_totals(path, arms, total=104):
    rows = [
        f"{arm},{screen},{n},{total}" for arm, counts in arms.items() for screen, n in enumerate(counts, 1)
    ]
    path.write_text("\n".join(["arm,screen,correct,total", *rows]) + "\n")
    return path


def write_grades(path, arms, screens=3, size=104):
    """`arms` maps a name to a function of screen and task that says whether the task is right."""
    rows = [
        f"{arm},{screen},t{task},skill{task % 13},{right(screen, task)}"
        for arm, right in arms.items()
        for screen in range(1, screens + 1)
        for task in range(size)
    ]
    path.write_text("\n".join(["arm,screen,task_id,skill,correct", *rows]) + "\n")
    return path


def on(*screens):
    return [part for screen in screens for part in ("--screen", screen)]
