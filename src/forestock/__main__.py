from forestock.cli import program

program()
