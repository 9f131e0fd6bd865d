"""From what is asked for to the images that it takes: plans, studies, sweeps and the audit."""
