import django.db.models.deletion
from django.db import migrations, models

import sessions_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0002_tables_of_0_2"),
        ("subagents_app", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="workflow",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
                ("script", sessions_app.models.fields.Text()),
                ("args", sessions_app.models.fields.JsonText(null=True)),
                ("most_agents", models.BigIntegerField(null=True)),
                ("snapshot", models.BinaryField(default=b"")),
                ("snapshot_version", sessions_app.models.fields.Text(default="")),
                ("turns", models.IntegerField(default=0)),
                ("steps_asked", models.IntegerField(default=0)),
                ("agents_asked", models.IntegerField(default=0)),
                ("agents_started", models.IntegerField(default=0)),
                ("agents_reused", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="WorkflowStep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.IntegerField()),
                ("call_id", models.BigIntegerField()),
                ("function", models.CharField(max_length=10)),
                ("arguments", sessions_app.models.fields.JsonText()),
                ("line", models.IntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("ASKED", "Asked"),
                            ("RUNNING", "Running"),
                            ("ANSWERED", "Answered"),
                            ("DELIVERED", "Delivered"),
                        ],
                        default="ASKED",
                        max_length=9,
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("task_id", models.BigIntegerField(null=True)),
                ("answer", sessions_app.models.fields.JsonText(null=True)),
                ("turn", models.IntegerField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="subagentexecution",
            name="gives_json",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="subagentexecution",
            name="merge",
            field=sessions_app.models.fields.JsonText(null=True),
        ),
        migrations.AddField(
            model_name="subagentexecution",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="subagentexecution",
            name="stage",
            field=sessions_app.models.fields.Text(default=""),
        ),
        migrations.AddField(
            model_name="subagentexecution",
            name="workflow",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="workflow_tasks",
                to="sessions_app.session",
            ),
        ),
        migrations.AlterField(
            model_name="subagentexecution",
            name="invocation_type",
            field=models.CharField(
                choices=[
                    ("BACKGROUND", "Background"),
                    ("DELEGATE", "Delegate"),
                    ("FOLLOWUP", "Followup"),
                    ("WORKFLOW", "Workflow"),
                    ("SCRIPT", "Script"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="subagentexecution",
            index=models.Index(
                condition=models.Q(("workflow__isnull", False)),
                fields=["workflow", "unread"],
                name="execution_by_workflow",
            ),
        ),
        migrations.AddField(
            model_name="workflow",
            name="execution",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="script",
                to="subagents_app.subagentexecution",
            ),
        ),
        migrations.AddField(
            model_name="workflow",
            name="reuses",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="subagents_app.workflow",
            ),
        ),
        migrations.AddField(
            model_name="workflowstep",
            name="workflow",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="steps",
                to="subagents_app.workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="workflowstep",
            index=models.Index(fields=["workflow", "state"], name="step_by_state"),
        ),
        migrations.AddIndex(
            model_name="workflowstep",
            index=models.Index(
                condition=models.Q(("task_id__isnull", False)), fields=["task_id"], name="step_by_task"
            ),
        ),
        migrations.AddConstraint(
            model_name="workflowstep",
            constraint=models.UniqueConstraint(fields=("workflow", "number"), name="step_once"),
        ),
    ]
