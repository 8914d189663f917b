from qitos.qita.cli import main

main(prog_name="qita")
