int drive(int distance);

int main(int count, char **arguments)
{
    (void)arguments;
    drive(count);
    drive(count + 1);
    return 0;
}
