"""The model and the environment that runs of format 2 were trained in, so that they resume.

No new run uses them. They choose a model by free runs on the logged moves, which under feedback
can reward a model that has learned the controller.
"""
